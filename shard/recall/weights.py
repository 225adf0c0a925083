"""The one set of ranking weights. `python -m memshard.loadtest.fit` prints these two tables."""

# Added to a message's own match, which has weight 1.
CONTEXT = {
    "previous_turn": 0.01,
    "own_previous_turn": 0.22,
    "reply": 0.12,
    "question_before": 0.5,
    "conversation": 0.4,
    "words_nearby": 0.6,
    "date_match": 0.2,
}

# Multiply that sum.
FACTORS = {
    "speaker": 1.5,
    "second_speaker": 1.25,
    "date": 1.9,
    "opens_conversation": 1.2,
    "not_the_user": 0.5,
    "ends_in_question": 0.91,
    "about_listener": 0.92,
    "time_words": 1.06,
    "answers_when": 1.2,
    "answers_amount": 1.25,
    "answers_which": 1.15,
    "past_tense": 1.04,
    "specific_words": 1.05,
    "very_specific_words": 1.05,
}
