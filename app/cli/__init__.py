"""The `ensemblery` command. Child processes re-import this package, so each command imports its dependencies lazily."""

import gc

import typer

from . import aliases, batches, datasets, jobs, keys, models, predictions, server
from .groups import StrictGroup

# With the default threshold, garbage collection during imports takes a third of the startup time.
gc.set_threshold(50_000)

MODEL_PANEL = "Train and predict"
RESOURCE_PANEL = "Manage resources"

main = typer.Typer(
    cls=StrictGroup,
    help="Train and serve ensemble models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
main.add_typer(server.commands)
main.command("train", rich_help_panel=MODEL_PANEL)(jobs.train_model)
main.command("predict", rich_help_panel=MODEL_PANEL)(predictions.predict_rows)
main.command("export", rich_help_panel=MODEL_PANEL)(models.export_model)
main.command("import", rich_help_panel=MODEL_PANEL)(models.import_model)
for module in (datasets, jobs, models, aliases, batches, keys):
    main.add_typer(module.commands, rich_help_panel=RESOURCE_PANEL)
