"""From results to figures, tables, HTML and W&B. Nothing else imports matplotlib or wandb."""
