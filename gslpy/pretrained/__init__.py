"""Hugging Face CTC models: adapting one to a domain, and transcribing with it."""
