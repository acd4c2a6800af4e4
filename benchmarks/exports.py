"""Writes a dozen vision models with seeded random weights, as PyTorch exports them. It needs the `torch` extra.

python benchmarks/exports.py FOLDER
"""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

# torchvision's import insists on its own operators, which a build for another torch lacks. No model here uses them.
_DECLARED = torch.library.Library("torchvision", "FRAGMENT")
for _name in ("nms", "qnms"):
    _DECLARED.define(f"{_name}(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")

from monai.networks.nets import SwinUNETR  # noqa: E402
from torchvision import models  # noqa: E402
from torchvision.models import segmentation  # noqa: E402


class Detr(nn.Module):
    def __init__(self, width: int = 256, queries: int = 100, side: int = 15) -> None:
        super().__init__()
        self.backbone = nn.Sequential(*list(models.resnet50().children())[:-2], nn.Conv2d(2048, width, 1))
        self.transformer = nn.Transformer(width, batch_first=True)
        self.positions = nn.Parameter(torch.randn(1, side * side, width))
        self.queries = nn.Parameter(torch.randn(1, queries, width))
        self.classes, self.boxes = nn.Linear(width, 92), nn.Linear(width, 4)

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        found = self.transformer(
            self.backbone(x).flatten(2).transpose(1, 2) + self.positions, self.queries.expand(x.shape[0], -1, -1)
        )
        return self.classes(found), self.boxes(found).sigmoid()


def _unit(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels), nn.PReLU(layer.out_channels))


def _bottleneck(inputs: int, outputs: int, middle: Callable[[int], nn.Module], stride: int = 1) -> nn.Sequential:
    narrow = outputs // 4
    ends = nn.Conv2d(narrow, outputs, 1), nn.BatchNorm2d(outputs)
    return nn.Sequential(_unit(nn.Conv2d(inputs, narrow, stride, stride)), middle(narrow), *ends)


def _dilated(dilation: int) -> Callable[[int], nn.Module]:
    return lambda width: _unit(nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation))


def _asymmetric(width: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(width, width, (5, 1), padding=(2, 0)), _unit(nn.Conv2d(width, width, (1, 5), padding=(0, 2)))
    )


def _enlarging(width: int) -> nn.Module:
    return _unit(nn.ConvTranspose2d(width, width, 2, 2))


class Residual(nn.Module):
    def __init__(self, width: int, middle: Callable[[int], nn.Module]) -> None:
        super().__init__()
        self.branch, self.activation = _bottleneck(width, width, middle), nn.PReLU(width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.activation(x + self.branch(x))


class ENet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        plain = _dilated(1)
        middles = [plain, _dilated(2), _asymmetric, _dilated(4), plain, _dilated(8), _asymmetric, _dilated(16)] * 2
        self.first = nn.Conv2d(3, 13, 3, 2, 1)
        self.down = nn.ModuleList([_bottleneck(16, 64, plain, 2), _bottleneck(64, 128, plain, 2)])
        self.up = nn.ModuleList([_bottleneck(128, 64, _enlarging), _bottleneck(64, 16, _enlarging)])
        self.narrowing = nn.ModuleList([nn.Conv2d(128, 64, 1), nn.Conv2d(64, 16, 1)])
        stages = (64, [plain] * 4), (128, middles), (64, [plain] * 2), (16, [plain])
        self.stages = nn.ModuleList(nn.Sequential(*(Residual(width, m) for m in own)) for width, own in stages)
        self.last = nn.ConvTranspose2d(16, 19, 2, 2)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x, indices = torch.cat([self.first(x), nn.functional.max_pool2d(x, 2)], 1).relu(), []
        for down, stage in zip(self.down, self.stages):
            pooled, own = nn.functional.max_pool2d(x, 2, return_indices=True)
            indices.append(own)
            x = down(x)
            x = stage((x + nn.functional.pad(pooled, (0, 0, 0, 0, 0, x.shape[1] - pooled.shape[1]))).relu())
        for up, narrowing, stage in zip(self.up, self.narrowing, self.stages[2:]):
            x = stage((up(x) + self._unpooled(narrowing(x), indices.pop())).relu())
        return self.last(x)

    @staticmethod
    def _unpooled(x: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
        """This exporter has no MaxUnpool, so people write it as a scatter."""
        batch, channels, height, width = x.shape
        empty = x.new_zeros(batch, channels, 4 * height * width)
        return empty.scatter(2, indices.flatten(2), x.flatten(2)).view(batch, channels, 2 * height, 2 * width)


_PHOTO, _NO_WEIGHTS = (1, 3, 224, 224), {"weights_backbone": None}
MODELS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "resnet18": (models.resnet18, _PHOTO),
    "resnet50": (models.resnet50, _PHOTO),
    "mobilenet_v2": (models.mobilenet_v2, _PHOTO),
    "mobilenet_v3": (models.mobilenet_v3_large, _PHOTO),
    "efficientnet_b0": (models.efficientnet_b0, _PHOTO),
    "convnext_tiny": (models.convnext_tiny, _PHOTO),
    "deeplabv3_mobilenet": (lambda: segmentation.deeplabv3_mobilenet_v3_large(**_NO_WEIGHTS), (1, 3, 512, 512)),
    "vit_small": (lambda: models.VisionTransformer(224, 16, 12, 6, 384, 1536), _PHOTO),
    "swin_tiny": (models.swin_t, _PHOTO),
    "detr": (Detr, (1, 3, 480, 480)),
    "enet": (ENet, (1, 3, 512, 512)),
    "swin_unetr": (lambda: SwinUNETR(1, 4, feature_size=12), (1, 1, 64, 64, 64)),
}


def export(name: str, path: Path) -> None:
    build, shape = MODELS[name]
    torch.manual_seed(0)
    model, x = build(), torch.rand(shape)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1
    with warnings.catch_warnings(action="ignore"):
        with torch.no_grad():
            model.train()(torch.rand(2, *shape[1:]))  # sets the batch norms, without which the values die away
        torch.onnx.export(model.eval(), (x,), path, input_names=["x"], opset_version=17, dynamo=False)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for model_name in MODELS:
        export(model_name, Path(sys.argv[1], f"{model_name}.onnx"))
