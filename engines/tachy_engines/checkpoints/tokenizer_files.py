"""Vocabularies from the tokenizer files that checkpoints carry."""

import json

from tachy_engines.errors import ModelError
from tachy_engines.vocabulary import TokenizerFile, Vocabulary

_MOST_EXTRA_PIECES = 4


def sentencepiece_vocabulary(data: bytes) -> Vocabulary:
    from sentencepiece import SentencePieceProcessor

    try:
        model = SentencePieceProcessor()
        model.LoadFromSerializedProto(data)
        ids = list(range(model.get_piece_size()))
        pieces = tuple(model.id_to_piece(ids))
    except (RuntimeError, OSError, ValueError):
        raise ModelError("Its SentencePiece tokenizer is damaged. Download or copy it again.") from None
    return Vocabulary(
        pieces=pieces,
        unknown=model.unk_id(),
        control=frozenset(filter(model.is_control, ids)),
        byte_fallback=any(map(model.is_byte, ids)),
        tokenizer=TokenizerFile("sentencepiece", data),
    )


def tokenizers_vocabulary(data: bytes, size: int) -> Vocabulary:
    """The first `size` pieces of a tokenizer.json. Blank and padding may follow them."""
    try:
        tokenizer = json.loads(data)
        model, added = tokenizer["model"], tokenizer.get("added_tokens") or []
        if model.get("type") == "Unigram":
            pieces = {token: piece for token, (piece, _) in enumerate(model["vocab"])}
            unknown = model.get("unk_id")
        elif model.get("type") == "BPE" and "ByteLevel" not in json.dumps(tokenizer.get("decoder")):
            pieces = {token: piece for piece, token in model["vocab"].items()}
            unknown = model["vocab"].get(model.get("unk_token"))
        else:
            raise ModelError(
                "Its tokenizer.json is not a SentencePiece vocabulary, the only kind implemented."
            )
        pieces |= {entry["id"]: entry["content"] for entry in added}
        special = {entry["id"] for entry in added if entry["special"] and entry["id"] < size}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ModelError(f"Its tokenizer.json is damaged ({error!r}). Download or copy it again.") from None
    # A larger tokenizer is another model's, and `assemble` then refuses it by its size.
    kept = sorted(token for token in pieces if token < size or len(pieces) > size + _MOST_EXTRA_PIECES)
    return Vocabulary(
        pieces=tuple(pieces[token] for token in kept),
        unknown=unknown,
        control=frozenset(special - {unknown}),
        byte_fallback=bool(model.get("byte_fallback")) and "<0x00>" in pieces.values(),
        tokenizer=TokenizerFile("tokenizers", data),
    )
