"""Design matrices: storage, products and implicit standardising. They know no statistics."""

from shrinkpath.design.design import Design

__all__ = ["Design"]
