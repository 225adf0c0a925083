"""The one set of ranking weights. `python -m memshard.loadtest.fit` prints these two tables."""

# Added to a message's own match, which has weight 1.
CONTEXT = {
    "own_previous_turn": 0.22,
    "reply": 0.14,
    "question_before": 0.51,
    "conversation": 0.50,
    "words_nearby": 0.58,
    "date_match": 0.37,
}

# Multiply that sum.
FACTORS = {
    "speaker": 1.52,
    "date": 1.57,
    "opens_conversation": 1.25,
    "not_the_user": 0.50,
    "ends_in_question": 0.93,
    "about_listener": 0.87,
    "time_words": 1.08,
    "answers_when": 1.20,
    "answers_amount": 1.33,
    "answers_which": 1.22,
    "past_tense": 1.03,
    "specific_words": 1.08,
}
