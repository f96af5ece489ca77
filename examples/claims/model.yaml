provider: local
model: google/flan-t5-small
params: {max_tokens: 8}
