"""How models/imagenet.safetensors is made and measured. See docs/training.md."""
