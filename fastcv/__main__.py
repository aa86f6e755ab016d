"""``python -m fastcv``."""

from fastcv.cli import main

if __name__ == "__main__":
    main()
