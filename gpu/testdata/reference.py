"""Run a model in transformers, for the Go tests to compare with.

Usage: reference.py JOB.json OUT_DIR. See `job` in reference_test.go. For each of
float32 and bfloat16 it writes OUT_DIR/DTYPE/{logits,drafts,soft}, as raw float32,
and OUT_DIR/DTYPE/tower_seconds.
"""

import base64
import json
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
from torch import Tensor
from transformers import PreTrainedModel

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@dataclass
class Job:
    model: str
    drafter: str
    tokens: list[int]
    positions: list[int]
    drafts: int
    image_start: int
    image_tokens: int
    image_width: int
    image_height: int
    pixels: str | None


def load(folder: str, dtype: torch.dtype) -> PreTrainedModel:
    config = transformers.AutoConfig.from_pretrained(folder)
    # A model built as bfloat16 keeps a rounded embedding scale whatever it is cast to.
    for part in (config, *(getattr(config, name) for name in config.sub_configs)):
        if part is not None:
            part.dtype = dtype
    architecture = getattr(transformers, config.architectures[0])
    model, report = architecture.from_pretrained(
        folder, config=config, dtype=dtype, device_map=DEVICE if DEVICE == "cuda" else None, output_loading_info=True
    )
    if report["missing_keys"] or report["unexpected_keys"]:
        sys.exit(f"{folder} does not hold the tensors that transformers expects: {report}")
    return model.eval()


def patches(job: Job, model: PreTrainedModel) -> dict[str, Tensor]:
    vision = model.config.vision_config
    side = getattr(vision, "model_patch_size", vision.patch_size)
    rows, columns = job.image_height // side, job.image_width // side
    levels = torch.frombuffer(bytearray(base64.b64decode(job.pixels or "")), dtype=torch.uint8) / 255
    cut = levels.view(rows, side, columns, side, 3).transpose(1, 2).reshape(1, rows * columns, -1)
    places = torch.tensor([[[x, y] for y in range(rows) for x in range(columns)]])
    return {"pixel_values": cut.to(DEVICE), "image_position_ids": places.to(DEVICE)}


def encode(model: PreTrainedModel, image: dict[str, Tensor]) -> tuple[Tensor, float]:
    """Return the soft tokens and the best time of a few runs."""
    best = float("inf")
    for _ in range(6 if DEVICE == "cuda" else 1):
        began = time.perf_counter()
        soft = model.model.get_image_features(**image, return_dict=True).pooler_output
        soft = torch.cat(list(soft)).cpu() if isinstance(soft, (tuple, list)) else soft.cpu()
        best = min(best, time.perf_counter() - began)
    return soft, best


def draft(job: Job, target: PreTrainedModel, hidden: Tensor, kv: dict[str, tuple[Tensor, Tensor]]) -> Tensor:
    """Return the drafter's logits, with its position fixed at the last token's."""
    drafter = load(job.drafter, target.dtype)
    window = drafter.config.text_config.sliding_window
    keys, values = kv["sliding_attention"]
    kv = {**kv, "sliding_attention": (keys[:, :, -window:], values[:, :, -window:])}
    position = torch.tensor([[len(job.tokens) - 1]], device=DEVICE)
    logits, rounds = target.lm_head(hidden), []
    for _ in range(job.drafts):
        embedding = target.get_input_embeddings()(logits.argmax(-1))
        output = drafter(inputs_embeds=torch.cat([embedding, hidden], -1), position_ids=position, shared_kv_states=kv)
        hidden, logits = output.last_hidden_state, output.logits
        rounds.append(logits)
    return torch.cat(rounds)


def save(path: Path, values: Tensor) -> None:
    values.float().cpu().numpy().tofile(path)


def run(job: Job, dtype: torch.dtype, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    model = load(job.model, dtype)
    inputs: dict[str, Tensor | bool] = {"input_ids": torch.tensor([job.tokens], device=DEVICE)}
    if job.image_tokens:
        image = patches(job, model)
        soft, seconds = encode(model, image)
        save(out / "soft", soft)
        (out / "tower_seconds").write_text(str(seconds))
        kinds = torch.zeros(1, len(job.tokens), dtype=torch.long, device=DEVICE)
        kinds[0, job.image_start : job.image_start + job.image_tokens] = 1
        inputs |= {**image, "mm_token_type_ids": kinds}
    if job.drafts:
        inputs["return_shared_kv_states"] = True
    output = model.model(**inputs)
    save(out / "logits", model.lm_head(output.last_hidden_state[0, job.positions]))
    if job.drafts:
        save(out / "drafts", draft(job, model, output.last_hidden_state[:, -1:], output.shared_kv_states))


def main() -> None:
    transformers.logging.disable_progress_bar()
    torch.backends.cuda.matmul.allow_tf32 = False
    job = Job(**json.loads(Path(sys.argv[1]).read_text()))
    with torch.inference_mode():
        run(job, torch.float32, Path(sys.argv[2], "float32"))
        run(job, torch.bfloat16, Path(sys.argv[2], "bfloat16"))


if __name__ == "__main__":
    main()
