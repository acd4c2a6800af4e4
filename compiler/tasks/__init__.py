"""Turns outputs into boxes, masks, classes, text or pictures, and scores one side against the other."""
