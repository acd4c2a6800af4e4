"""Reads the labels that people have: YOLO text, COCO JSON, masks and class folders."""
