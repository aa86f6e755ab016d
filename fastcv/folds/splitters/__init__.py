"""The splitter classes and ``train_test_split``, with scikit-learn's names."""
