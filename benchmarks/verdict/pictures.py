"""Draws the text and the number plates that ordinary photos lack."""

from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

LINES = ("Ascend 310P3", "Invoice 20481", "Platform 9", "No entry 7am", "Route 66 West", "Batch K4X92")
PLATES = ("A 12345", "B 7K902", "E 55R81", "C 90H37", "D 4M618", "F 83T26")


def text_lines(folder: Path) -> list[Path]:
    paths = []
    for index, line in enumerate(LINES):
        image = Image.new("RGB", (320, 32), "white")
        ImageDraw.Draw(image).text((6, 1), line, "black", ImageFont.load_default(26))
        paths.append(folder / f"line{index}.png")
        image.save(paths[-1])
    return paths


def with_plates(photos: list[Path], folder: Path) -> list[Path]:
    """Puts a blue plate with white characters on each photo."""
    paths = []
    for index, (photo, text) in enumerate(zip(photos, PLATES)):
        plate = Image.new("RGB", (220, 70), (15, 60, 170))
        pen = ImageDraw.Draw(plate)
        pen.rounded_rectangle((2, 2, 217, 67), 6, outline="white", width=2)
        pen.text((110, 35), text, "white", ImageFont.load_default(50), anchor="mm", stroke_width=1)
        image = Image.open(photo).convert("RGB")
        image.paste(plate.reduce(1 + index % 2), (40 + 30 * index, 200 - 15 * index))
        paths.append(folder / f"plate{index}.png")
        image.save(paths[-1])
    return paths
