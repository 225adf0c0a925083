"""The one set of ranking weights. `python -m memshard.loadtest.fit` prints these two tables."""

# Added to a message's own match, which has weight 1.
CONTEXT = {
    "own_previous_turn": 0.21,
    "reply": 0.14,
    "question_before": 0.52,
    "conversation": 0.50,
    "words_nearby": 0.60,
    "date_match": 0.74,
}

# Multiply that sum.
FACTORS = {
    "speaker": 1.52,
    "opens_conversation": 1.26,
    "not_the_user": 0.52,
    "about_listener": 0.85,
    "time_words": 1.11,
    "answers_when": 1.19,
    "answers_amount": 1.34,
    "answers_which": 1.23,
}
