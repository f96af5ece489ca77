name: first-experiment
problem: Answer customers' questions from the shop's terms.
dataset: cases.csv            # each column is a variable in the prompts

prompts:
  plain: "{{ context }}\n\n{{ question }}"
  brief:
    - role: system
      content: Answer from the terms alone, in as few words as you can.
    - role: user
      content: "Terms: {{ context }}\n\nQuestion: {{ question }}"

models:
  mine:
    provider: openai          # any OpenAI-compatible endpoint; also anthropic, local
    model: gpt-4.1-mini       # as your endpoint names it
    # base_url: http://127.0.0.1:8000/v1    # without it, calls go to OpenAI with OPENAI_API_KEY
    # api_key_env: MY_KEY                   # the variable that holds your endpoint's key
    # price: {input: 2, output: 8}          # USD per million tokens, if it is not a listed model
    # params: {max_tokens: 256}             # only what stands here is sent

evaluators:
  - contains                  # the expected answer is in the output
  - token_f1
  - groundedness              # and hallucination

ranking: overall              # or hallucination_aware, latency, cost, or a metric's name
