"""Steps that are learned from each training set, such as imputing and scaling, in closed form.

Every column that a step gives is a linear combination of *terms*: the columns of one expansion of
the rows, which learns nothing. So the terms are summarised once, and only the combinations differ
from one training set to the next.
"""
