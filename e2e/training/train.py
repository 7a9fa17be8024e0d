"""One rank of a tiny job: train.py FRAMEWORK CHECKPOINTS ACCOUNT. It prints the number of each step."""

import sys
import time
from pathlib import Path

import torch

from tutti import progress

framework, checkpoints, progress._ACCOUNT = sys.argv[1:]
STEPS = 100_000
torch.manual_seed(0)
DATA = [{"x": x, "labels": x.sum(0, keepdim=True)} for x in torch.randn(4096, 4)]


def loss_of(layer, x, labels, step):
    print(f"step {step + 1}", flush=True)
    time.sleep(0.1)
    return torch.nn.functional.mse_loss(layer(x), labels)


def with_lightning():
    import lightning
    from lightning.pytorch.callbacks import ModelCheckpoint
    from lightning.pytorch.plugins import AsyncCheckpointIO

    from tutti.callbacks.lightning import TuttiCallback

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(4, 1)

        def training_step(self, batch):
            return loss_of(self.layer, **batch, step=self.global_step)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.01)

    trainer = lightning.Trainer(
        accelerator="cpu",
        strategy="ddp",
        num_nodes=2,
        max_steps=STEPS,
        logger=False,
        enable_progress_bar=False,
        plugins=[AsyncCheckpointIO()],
        callbacks=[ModelCheckpoint(checkpoints, save_top_k=0), TuttiCallback()],
    )
    trainer.fit(Model(), torch.utils.data.DataLoader(DATA), ckpt_path="last")


def with_huggingface():
    from transformers import Trainer, TrainingArguments

    from tutti.callbacks.huggingface import TuttiCallback

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(4, 1)

        def forward(self, x, labels):
            return {"loss": loss_of(self.layer, x, labels, trainer.state.global_step)}

    args = TrainingArguments(
        checkpoints, max_steps=STEPS, save_strategy="no", use_cpu=True, ddp_backend="gloo", disable_tqdm=True
    )
    trainer = Trainer(Model(), args, train_dataset=DATA, callbacks=[TuttiCallback()])
    trainer.train(resume_from_checkpoint=any(Path(checkpoints).glob("checkpoint-*")))


{"lightning": with_lightning, "huggingface": with_huggingface}[framework]()
