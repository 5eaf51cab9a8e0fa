"""Labelled photos, in the YOLO, Pascal VOC and COCO formats."""
