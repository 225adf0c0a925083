"""The one set of ranking weights. `python -m memshard.loadtest.fit` prints these two tables."""

# Added to a message's own match, which has weight 1.
CONTEXT = {
    "own_previous_turn": 0.22,
    "reply": 0.14,
    "question_before": 0.49,
    "conversation": 0.45,
    "words_nearby": 0.34,
    "words_in_reach": 0.31,
    "date_match": 0.39,
}

# Multiply that sum.
FACTORS = {
    "speaker": 1.52,
    "date": 1.56,
    "opens_conversation": 1.26,
    "not_the_user": 0.50,
    "ends_in_question": 0.93,
    "about_listener": 0.87,
    "time_words": 1.09,
    "answers_when": 1.19,
    "answers_amount": 1.34,
    "answers_which": 1.23,
    "answers_did": 1.10,
    "specific_words": 1.08,
}
