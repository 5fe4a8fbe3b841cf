"""Lightning: `python examples/train_lightning.py [PROCESSES]`."""

import sys

import lightning
from small_torch_model import make_model, make_optimizer, training_set
from torch.nn.functional import cross_entropy

from fastloader import DataLoader


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = make_model()

    def training_step(self, batch):
        images, labels = batch
        loss = cross_entropy(self.model(images), labels)
        self.log("loss", loss, on_step=False, on_epoch=True, sync_dist=True)
        return loss

    def configure_optimizers(self):
        return make_optimizer(self.model)

    def on_train_start(self):
        self.print(self.trainer.train_dataloader.explain())

    def on_train_epoch_end(self):
        self.print(f"epoch {self.current_epoch}: loss {self.trainer.callback_metrics['loss']:.3f}")


def main(processes=1):
    # With several processes Lightning rebuilds the loader around a DistributedSampler.
    loader = DataLoader(training_set(), batch_size=8, shuffle=True, num_workers=2, seed=0)
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=processes,
        max_epochs=3,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(Classifier(), loader)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
