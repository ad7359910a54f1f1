"""What recordings and streams share between the scheduler and their words."""
