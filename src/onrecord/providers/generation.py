"""Text from transformers, shaped only by the weights and the declared parameters."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from onrecord.domain.calls import Message
from onrecord.domain.errors import BadInput
from onrecord.providers import weights
from onrecord.providers.wire.parts import Json

_SPECIAL_TOKENS = [f"{role}_token_id" for role in ("bos", "eos", "pad", "decoder_start", "forced_bos")]
_UNSTATED_WINDOW = 32_768  # for a model that names no limit of its own


class Interrupted(Exception):
    """Generation was told to stop before the answer was whole."""


@dataclass(frozen=True)
class Generator:
    tokenizer: Any
    network: Any
    window: int  # the tokens that the model can attend to

    def complete(self, request: Json, interrupted: Callable[[], bool]) -> Json:
        """A Chat Completions body, less the model's name."""
        import torch

        prompt = self._tokens(request["messages"])
        seq2seq = self.network.config.is_encoder_decoder
        if len(prompt) > (longest := self.window if seq2seq else self.window - 1):
            raise BadInput(
                f"The prompt has {len(prompt):,} tokens and the model reads at most {longest:,}. "
                "Shorten it, or choose a model with a longer context."
            )
        start = 1 if seq2seq else len(prompt)  # where the answer begins in the output
        room = self.window - start
        limit = min(room, request.get("max_tokens") or request.get("max_completion_tokens") or room)
        stops = request.get("stop", [])
        stops = [stops] if isinstance(stops, str) else stops

        def should_stop(output: Any, scores: Any, **_: Any) -> Any:
            if interrupted():
                raise Interrupted
            text = self._text(output[0, start:]) if stops else ""
            return torch.tensor([any(stop in text for stop in stops)])

        inputs = torch.tensor([prompt])
        with torch.random.fork_rng(devices=[], enabled="seed" in request):
            if "seed" in request:
                torch.default_generator.manual_seed(request["seed"])
            output = self.network.generate(
                input_ids=inputs,
                attention_mask=torch.ones_like(inputs),
                max_new_tokens=limit,
                stopping_criteria=[should_stop],
                **_decoding(request),
            )
        answer = output[0, start:].tolist()
        text = self._text(answer)
        stopped_at = min((text.index(stop) for stop in stops if stop in text), default=None)
        ends = self.network.generation_config.eos_token_id
        finished = stopped_at is not None or answer[-1] in (ends if isinstance(ends, list) else [ends])
        message = {"role": "assistant", "content": text[:stopped_at]}
        return {
            "object": "chat.completion",
            "choices": [{"index": 0, "message": message, "finish_reason": "stop" if finished else "length"}],
            "usage": {
                "prompt_tokens": len(prompt),
                "completion_tokens": len(answer),
                "total_tokens": len(prompt) + len(answer),
            },
        }

    def _tokens(self, messages: list[Message]) -> list[int]:
        templated = bool(self.tokenizer.chat_template)
        try:
            if templated:
                text = self.tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
            else:
                text = "\n\n".join(message["content"] for message in messages)
            text.encode()  # names half a surrogate pair, where the tokenizer would only say "bad type"
            tokens = self.tokenizer(text, add_special_tokens=not templated, truncation=False)["input_ids"]
        except Exception as error:  # a chat template raises what it likes
            raise BadInput(f"The model cannot read this prompt: {error}") from error
        if not tokens:
            raise BadInput("The prompt is empty.")
        return list(tokens)

    def _text(self, tokens: Any) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False))


def _decoding(request: Json) -> Json:
    penalty = {"repetition_penalty": float(request.get("repetition_penalty", 1))}
    temperature = request.get("temperature", 1 if "top_p" in request or "top_k" in request else 0)
    if temperature == 0:
        return penalty | {"do_sample": False}
    return penalty | {
        "do_sample": True,
        "temperature": float(temperature),
        "top_p": float(request.get("top_p", 1)),
        "top_k": request.get("top_k", 0),  # transformers would take 50
    }


@cache
def load(name: str, revision: str) -> Generator:
    folder = weights.fetch(name, revision)
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    only_these_files = {"local_files_only": True, "trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(folder, **only_these_files)
    kind = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    network, report = kind.from_pretrained(folder, dtype=torch.float32, output_loading_info=True, **only_these_files)
    if report["missing_keys"]:  # transformers fills them with random numbers
        raise BadInput("Its weights are not those of a model that writes text. Choose another model.")
    # The publisher's own sampling settings would be parameters that nobody declared.
    network.generation_config = transformers.GenerationConfig(
        **{token: getattr(network.generation_config, token, None) for token in _SPECIAL_TOKENS}
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **only_these_files)
    positions = getattr(config.get_text_config(), "max_position_embeddings", None)
    generator = Generator(tokenizer, network, positions or min(tokenizer.model_max_length, _UNSTATED_WINDOW))
    # The first generation pages the weights in, which would be charged to whichever candidate came first.
    with suppress(BadInput):
        generator.complete({"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 2}, lambda: False)
    return generator
