"""Small real models with random weights and a tokenizer of single bytes."""

import json
from pathlib import Path

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m['role'] }}\n{{ m['content'] }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def tokenizer(template=CHATML, adds_start=False, merge="ll"):
    """As in SmolLM2, the pad token is the stop token."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    words = ["<|im_start|>", "<|im_end|>", *sorted(pre_tokenizers.ByteLevel.alphabet()), merge]
    backend = Tokenizer(models.BPE({word: i for i, word in enumerate(words)}, [tuple(merge)]))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    if adds_start:
        backend.post_processor = processors.TemplateProcessing("<|im_start|> $A", special_tokens=[("<|im_start|>", 0)])
    special = {"bos_token": "<|im_start|>", "eos_token": "<|im_end|>", "pad_token": "<|im_end|>"}
    return PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=template, **special)


def model(folder: Path, kind="llama", template=CHATML, merge="ll", **settings) -> str:
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    words = tokenizer(template, merge=merge)
    sizes = {"vocab_size": len(words), "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1, "initializer_range": 0.1}
    if kind not in ("gpt2", "bloom"):
        sizes |= {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 8, "attention_dropout": 0.1}
    torch.manual_seed(0)
    made = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **sizes | settings))
    for parameter in made.parameters():
        if parameter.dim() == 1:  # norms and biases start as constants, which would hide a fault in their use
            parameter.data += 0.1 * torch.randn_like(parameter)
    made.save_pretrained(folder)
    words.save_pretrained(folder)
    return str(folder)


def encoder(folder: Path, kind="bert") -> str:
    import torch
    from tokenizers import processors
    from transformers import AutoConfig, AutoModelForMaskedLM

    words = tokenizer(template=None)
    pair = "<|im_start|> $A <|im_end|> " + ("$B:1 <|im_end|>:1" if kind == "bert" else "<|im_end|> $B <|im_end|>")
    special = [("<|im_start|>", 0), ("<|im_end|>", 1)]
    words.backend_tokenizer.post_processor = processors.TemplateProcessing("<|im_start|> $A <|im_end|>", pair, special)
    words.add_special_tokens({"pad_token": "<pad>"})
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64}
    sizes |= {"vocab_size": len(words), "pad_token_id": words.pad_token_id, "initializer_range": 0.1}
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, **sizes, type_vocab_size=1 + (kind == "bert"))
    AutoModelForMaskedLM.from_config(config).save_pretrained(folder)
    words.save_pretrained(folder)
    return str(folder)


def sentence_encoder(folder: Path) -> str:
    from sentence_transformers import SentenceTransformer

    made = SentenceTransformer(encoder(folder / "bert"), device="cpu")
    made.max_seq_length = 128
    made.save(str(folder / "model"), create_model_card=False)
    return str(folder / "model")


def seq2seq(folder: Path, kind="t5", **settings) -> str:
    """T5's tokenizer ends a text with its stop token; BART's also starts it with one."""
    import torch
    from tokenizers import processors
    from transformers import AutoConfig, AutoModelForSeq2SeqLM

    words = tokenizer(template=None)
    template, special = "<|im_start|> " * (kind == "bart") + "$A <|im_end|>", [("<|im_start|>", 0), ("<|im_end|>", 1)]
    words.backend_tokenizer.post_processor = processors.TemplateProcessing(template, special_tokens=special)
    words.unk_token = "<|im_start|>"
    sizes = {"vocab_size": len(words), "d_model": 32, "eos_token_id": 1, "pad_token_id": 0, "decoder_start_token_id": 1}
    if kind == "bart":
        each = {"layers": 2, "attention_heads": 4, "ffn_dim": 64}
        sizes |= {f"{side}_{name}": x for side in ("encoder", "decoder") for name, x in each.items()}
        sizes |= {"init_std": 0.3, "forced_eos_token_id": None, "scale_embedding": True}
    else:
        sizes |= {"num_layers": 2, "num_heads": 4, "d_kv": 6, "d_ff": 64}
    torch.manual_seed(0)
    made = AutoModelForSeq2SeqLM.from_config(AutoConfig.for_model(kind, **sizes | settings))
    for tensor in made.state_dict().values():
        tensor += 0.1 * torch.randn_like(tensor)
    made.save_pretrained(folder)
    words.save_pretrained(folder)
    return str(folder)


def records(count=12):
    """Native records in which the response with the most letters "a" is always ranked first."""
    return [
        {
            "prompt": [{"role": "user", "content": f"Question {i}"}],
            "user_id": f"user-{i}",
            "split": "validation" if i % 4 == 3 else "train",
            "responses": [{"text": text + "." * (i % 3)} for text in ("zzz zz", "aaa a", "az z")],
            "rankings": [{"labeler": "script", "ranks": [3, 1, 2]}],
            "demonstrations": [{"text": "aaa" + " a" * (i % 3), "labeler": "script"}],
        }
        for i in range(count)
    ]


def write_lines(path: Path, rows) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
