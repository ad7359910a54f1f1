"""Vocabularies from the tokenizer files that checkpoints carry."""

from tachy_engines.errors import ModelError
from tachy_engines.vocabulary import TokenizerFile, Vocabulary


def sentencepiece_vocabulary(data: bytes) -> Vocabulary:
    from sentencepiece import SentencePieceProcessor

    try:
        model = SentencePieceProcessor()
        model.LoadFromSerializedProto(data)
    except (RuntimeError, OSError):
        raise ModelError("Its SentencePiece tokenizer is damaged. Download or copy it again.") from None
    ids = list(range(model.get_piece_size()))
    return Vocabulary(
        pieces=tuple(model.id_to_piece(ids)),
        unknown=model.unk_id(),
        control=frozenset(filter(model.is_control, ids)),
        byte_fallback=any(map(model.is_byte, ids)),
        tokenizer=TokenizerFile("sentencepiece", data),
    )
