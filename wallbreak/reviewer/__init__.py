"""An optional second opinion from a language model. Nothing here is imported until a reviewer is named."""
