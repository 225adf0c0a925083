"""The one set of ranking weights. `python -m memshard.loadtest.fit` prints these two tables."""

# Added to a message's own match, which has weight 1.
CONTEXT = {
    "reply": 0.10,
    "question_before": 0.58,
    "conversation": 0.57,
    "words_nearby": 0.77,
    "date_match": 0.40,
}

# Multiply that sum.
FACTORS = {
    "speaker": 1.54,
    "date": 1.58,
    "opens_conversation": 1.22,
    "not_the_user": 0.50,
    "about_listener": 0.85,
    "time_words": 1.08,
    "answers_when": 1.19,
    "answers_amount": 1.35,
    "answers_which": 1.23,
    "answers_did": 1.11,
    "specific_words": 1.09,
}
