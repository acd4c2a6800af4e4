"""Boxes, with their masks and keypoints."""
