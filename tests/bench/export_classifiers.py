"""Writes a trained classifier as PyTorch exports it by default. It needs torch, timm and transformers.

usage: export_classifiers.py NAME MODEL.onnx [SENTENCES.tsv]
"""

import json
import sys
from pathlib import Path
from typing import Any

import timm
import torch
import transformers

FROM_TIMM = {
    "mobilenet_v3_small": "mobilenetv3_small_100.lamb_in1k",
    "efficientnet_b0": "efficientnet_b0.ra_in1k",
    "resnet_50": "resnet50.a1_in1k",
}
VIT = "google/vit-base-patch16-224"
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


class Logits(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, classifier: Any) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return self.classifier(values).logits


class MaskedLogits(Logits):
    def forward(self, values: torch.Tensor, attention_mask: torch.Tensor | None = None) -> torch.Tensor:
        return self.classifier(values, attention_mask=attention_mask).logits


def export_sentiment(path: Path, sentences: Path) -> None:
    """Beside the model go the tokens and the label of each sentence."""
    net = MaskedLogits(transformers.AutoModelForSequenceClassification.from_pretrained(SENTIMENT)).eval()
    example = (torch.full((2, 16), 1000), torch.ones(2, 16, dtype=torch.int64))
    torch.onnx.export(net, example, path, dynamic_shapes=[{0: "batch", 1: "length"}] * 2, external_data=False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(SENTIMENT)
    rows = [line.rsplit("\t", 1) for line in sentences.read_text().splitlines()]
    tokens = [(tokenizer(text)["input_ids"], int(label)) for text, label in rows if label.isdigit()]
    path.with_suffix(".json").write_text(json.dumps(tokens))


def main() -> None:
    name, path = sys.argv[1], Path(sys.argv[2])
    if name == "distilbert_sst2":
        return export_sentiment(path, Path(sys.argv[3]))
    if name == "vit_base":
        net = Logits(transformers.AutoModelForImageClassification.from_pretrained(VIT))
    else:
        net = timm.create_model(FROM_TIMM[name], pretrained=True)
    torch.onnx.export(net.eval(), (torch.zeros(1, 3, 224, 224),), path, external_data=False)


if __name__ == "__main__":
    main()
