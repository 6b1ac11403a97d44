"""2D landmark engines that know no anatomy."""
