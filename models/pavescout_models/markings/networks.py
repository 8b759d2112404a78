"""The marking networks. Each maps RGB in [0, 1] to logits."""

import logging
from functools import partial
from itertools import pairwise

import timm
import torch
from torch import Tensor, nn

from pavescout_models.training.network import (
    DECODER_CHANNELS,
    create_encoder,
    make_conv_block,
    normalise_image,
    upsample_features,
)

CLASS_STRIDE = 4

log = logging.getLogger("pavescout")


class MarkingSegmenterNetwork(nn.Module):
    """MobileNetV4 to stride 16, and a decoder that predicts the paint footprint at full resolution."""

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        self.encoder = create_encoder(pretrained, stage_indices=(0, 1, 2, 3))
        self.wider = nn.ModuleList(make_conv_block(96, 96, dilation=dilation) for dilation in (2, 3))
        self.lateral = nn.ModuleList(make_conv_block(channels, kernel_size=1) for channels in (32, 64, 96))
        self.merge8, self.merge4 = make_conv_block(), make_conv_block()
        self.narrow4, self.narrow2 = nn.Conv2d(DECODER_CHANNELS, 16, 1), nn.Conv2d(32, 16, 1)
        self.footprint = nn.Sequential(nn.ReLU(), nn.Conv2d(16, 4, 3, padding=1), nn.PixelShuffle(2))

    def compute_features(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Return the footprint logits and the features at stride 4."""
        stride2, stride4, stride8, stride16 = self.encoder(normalise_image(image))
        for layer in self.wider:
            stride16 = stride16 + layer(stride16)
        stride4, stride8, stride16 = self.lateral[0](stride4), self.lateral[1](stride8), self.lateral[2](stride16)
        stride8 = self.merge8(stride8 + upsample_features(stride16))
        stride4 = self.merge4(stride4 + upsample_features(stride8))
        return self.footprint(self.narrow2(stride2) + upsample_features(self.narrow4(stride4))), stride4

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return self.compute_features(image)[:1]


class MarkingDetectorNetwork(MarkingSegmenterNetwork):
    """The segmenter, with additional heads for the marking class and for vehicles."""

    def __init__(self, pretrained: bool, class_count: int) -> None:
        super().__init__(pretrained)
        self.classes, self.vehicles = nn.Conv2d(DECODER_CHANNELS, class_count, 1), nn.Conv2d(DECODER_CHANNELS, 1, 1)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        footprint, stride4 = self.compute_features(image)
        return footprint, self.classes(stride4), self.vehicles(stride4)

    def add_classes(self, class_count: int) -> None:
        """Extend the class head to `class_count` outputs, keeping the weights of the existing classes."""
        previous_state, self.classes = self.classes.state_dict(), nn.Conv2d(DECODER_CHANNELS, class_count, 1)
        for name, values in self.classes.state_dict().items():
            values[: len(previous_state[name])] = previous_state[name]


class Vgg16UNet(nn.Module):
    """The published segmenter: a VGG16 encoder, transposed convolutions and skip connections."""

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        create_vgg = partial(timm.create_model, "vgg16.tv_in1k", features_only=True, out_indices=range(5))
        try:
            self.encoder = create_vgg(pretrained=pretrained)
        except OSError:
            log.warning("VGG16's ImageNet weights did not download, so it will need many more steps.")
            self.encoder = create_vgg(pretrained=False)
        channel_counts = (512, 512, 256, 128, 64)
        self.up = nn.ModuleList(nn.ConvTranspose2d(*channels, 2, 2) for channels in pairwise(channel_counts))
        self.merge = nn.ModuleList(
            nn.Sequential(make_conv_block(2 * channels, channels), make_conv_block(channels, channels))
            for channels in channel_counts[1:]
        )
        self.footprint = nn.Conv2d(channel_counts[-1], 1, 1)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        *skips, features = self.encoder(normalise_image(image))
        for upsample, merge, skip in zip(self.up, self.merge, reversed(skips), strict=True):
            features = merge(torch.cat([upsample(features), skip], dim=1))
        return (self.footprint(features),)


class MarkingProbabilityModel(nn.Module):
    """The exported model, which converts the logits of `network` to probabilities."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        footprint, *detector_outputs = self.network(image)
        if not detector_outputs:
            return (footprint.sigmoid(),)
        classes, vehicles = detector_outputs
        return footprint.sigmoid(), classes.softmax(dim=1), vehicles.sigmoid()
