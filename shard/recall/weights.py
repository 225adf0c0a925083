"""The one set of ranking weights. `python -m memshard.loadtest.fit` prints these two tables."""

# Added to a message's own match, which has weight 1.
CONTEXT = {
    "own_previous_turn": 0.22,
    "reply": 0.14,
    "question_before": 0.51,
    "conversation": 0.50,
    "words_nearby": 0.58,
    "date_match": 0.39,
}

# Multiply that sum.
FACTORS = {
    "speaker": 1.53,
    "date": 1.56,
    "opens_conversation": 1.26,
    "not_the_user": 0.51,
    "about_listener": 0.86,
    "time_words": 1.09,
    "answers_when": 1.19,
    "answers_amount": 1.35,
    "answers_which": 1.22,
    "answers_did": 1.11,
    "specific_words": 1.09,
}
