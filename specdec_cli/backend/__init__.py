"""The only importer of llama_cpp: models, tokenizers, devices and calibration."""
