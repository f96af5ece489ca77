# Three prompts on a small model that runs on your CPU. The insurer and its policy are invented.
name: policy-qa
problem: Answer policyholders' questions from the text of their home insurance policy.
dataset: cases.csv

prompts:
  terse: "{{ context }}\n\n{{ question }}"
  instructed: |-
    Answer the question with a few words from the policy.

    Policy: {{ context }}

    Question: {{ question }}
  no-passage: "Answer this question about home insurance: {{ question }}"

models:
  tiny:
    provider: local
    model: google/flan-t5-small
    params: {max_tokens: 32}

evaluators:
  - exact_match
  - token_f1
  - groundedness
