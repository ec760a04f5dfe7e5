"""The matmuls of a language model, from its Hugging Face `config.json`."""
