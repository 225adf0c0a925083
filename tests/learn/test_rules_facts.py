"""What single turns yield. Every sentence here is invented."""

import pytest

from support.rule_extraction import brief, extract, table

STATEMENTS = table("""
My name is Priya Raman and I'm a nurse. => name Priya Raman; works_as nurse
Hi, I'm Jonas, a web developer from Kiel. => name Jonas; works_as web developer; comes_from Kiel
Call me Bea. => goes_by Bea
My pronouns are they/them. => pronouns they/them
My birthday is March 3rd. => birthday March 3rd
I'm 34, vegan and allergic to peanuts. => age 34; diet vegan; allergic_to peanuts
I just turned 40. => age 40
I was born in Lagos but grew up in Leeds. => born_in Lagos; comes_from Leeds
I'm married with two kids. => marital_status married; has_children two kids
I speak English, French and a bit of German. => speaks English; speaks French; speaks German
i live in porto and work at quillbase => lives_in porto; works_at quillbase
I live in a small flat in Leeds with my partner. => lives_in Leeds
We moved to Tromsø last March. => lives_in Tromsø
Just moved to Austin! => lives_in Austin
I moved from Ghent to Porto. => lives_in Porto
I've lived in Lyon for ten years. => lives_in Lyon
I’ve been living in São Paulo since 2019. => lives_in São Paulo
My wife and I live in Cork. => lives_in Cork
I'm moving to Berlin next month. => has_goal move to Berlin
I work at Harbor Labs as a data scientist. => works_at Harbor Labs; works_as data scientist
I'm a surgeon at St. Mary's Hospital. => works_as surgeon; works_at St. Mary's Hospital
I work for the University of Leeds. => works_at the University of Leeds
I started a new job at Globex on Monday. => works_at Globex
I got promoted to engineering manager. => works_as engineering manager
I'm a PhD student at MIT. => works_as PhD student; studies_at MIT
I have a PhD in chemistry. => has_degree_in chemistry
I run a small bakery. => runs a small bakery
I'm learning Rust. => learning Rust
I'm allergic to nuts, latex and soy. => allergic_to nuts; allergic_to latex; allergic_to soy
Allergies: I'm allergic to nuts, eggs, soy => allergic_to nuts; allergic_to eggs; allergic_to soy
I'm allergic to the flu vaccine. => allergic_to flu vaccine
I've got a severe peanut allergy. => allergic_to peanut
I'm lactose intolerant. => intolerant_to lactose
Been a vegetarian for ten years now. => diet vegetarian
I stopped eating meat. => avoids meat
I don't drink. => avoids alcohol
I have type 2 diabetes and take insulin. => has_condition type 2 diabetes; takes_medication insulin
My doctor says I have asthma. => has_condition asthma
I like hiking, cooking and jazz. => likes hiking; likes cooking; likes jazz
I love fish and chips. => likes fish and chips
I love C++ and C#. => likes C++; likes C#
I love painting, Caroline! => likes painting
I like tea and Bob likes coffee. => likes tea
I like cats but hate dogs. => likes cats; dislikes dogs
I hate hot and humid weather. => dislikes hot and humid weather
I'm a big fan of bands like Low. => likes bands like Low
I've come to love the novel "Salt Roads". => likes Salt Roads
I'm really into bouldering these days. => likes bouldering
I watched Dune last night and loved it. => likes Dune
I don't like mushrooms or olives. => dislikes mushrooms; dislikes olives
I've never liked olives. => dislikes olives
I can't stand jogging now. => dislikes jogging
I don't really care for seafood. => dislikes seafood
Opera is not really my thing. => dislikes Opera
I've developed a taste for oysters. => likes oysters
I find Ozu's films so soothing. => likes Ozu's films
I've been getting into pottery. => likes pottery
Astronomy fascinates me. => likes Astronomy
Golf just doesn't appeal to me. => dislikes Golf
I tried Ulysses but couldn't get into it. => dislikes Ulysses
I love muted colors, like beige. => likes muted colors
One of my favorite dishes is pho. => likes pho
I'm allergic to some antibiotics. => allergic_to some antibiotics
I prefer tea to coffee. => prefers tea
I prefer short, direct answers. => prefers short, direct answers
Please keep your answers short. => prefers short answers
My favourite food is ramen. => favorite ramen
I play tennis and chess. => plays tennis; plays chess
I deploy on Thursdays. => has_habit deploy on Thursdays
I'm training for a marathon. => has_goal train for a marathon
My goal is to open my own studio by June. => has_goal open their own studio by June
I want to move to Rome and work at Fiat. => has_goal move to Rome
My claim number is WC-7710-041. => has_reference WC-7710-041
I'm allergic to nuts, what can I eat? => allergic_to nuts
What can I cook since I'm vegan? => diet vegan
If it helps, I'm vegetarian. => diet vegetarian
""")

OTHER_PEOPLE = table("""
My neighbour Otto is allergic to celery. => has_neighbor Otto; Otto: allergic_to celery
My wife, Elena, is a surgeon. => has_wife Elena; Elena: works_as surgeon
My son loves dinosaurs. => has_son Ana's son; Ana's son: likes dinosaurs
My mum's allergic to nuts. => has_mother Ana's mother; Ana's mother: allergic_to nuts
My sister's dog is called Rex. => has_sister Ana's sister; Ana's sister: has_dog Rex
My friend Tom is vegan and lives in Oslo. => has_friend Tom; Tom: diet vegan; Tom: lives_in Oslo
Mia is my sister. => has_sister Mia
My dog's name is Biscuit. => has_dog Biscuit
I have a cat. Her name is Miso. => has_cat Miso
I have a cat. She's called Miso and she hates baths. => has_cat Miso; Miso: dislikes baths
I have two cats, Luna and Milo. => has_cat Luna; has_cat Milo; has_pet two cats
I have a golden retriever named Max. => has_dog Max; Max: is_a golden retriever
My sister Mia has a dog, Rex. She is vegan. => has_sister Mia; Mia: has_dog Rex; Mia: diet vegan
My aunt Jo likes Adele. She lives in Bath. => has_aunt Jo; Jo: likes Adele; ?Jo: lives_in Bath
My dog Rex passed away. => has_dog Rex; Rex: life_status deceased
""")

CHANGES = table("""
I used to smoke. => ~has_habit smoking; -has_habit smoking
I lived in Rome for two years. => ~lives_in Rome
I was a teacher for 20 years. => ~works_as teacher
I no longer live in Ghent. => ~lives_in Ghent; -lives_in Ghent
I don't work at Initech any more. => ~works_at Initech; -works_at Initech
I left Harbor Labs and joined Northwind. => -works_at Harbor Labs; works_at Northwind
I quit my job. => -works_at
I quit my job and started working at Globex. => works_at Globex
I'm not allergic to peanuts after all. => -allergic_to peanuts
I'm allergic to cashews, not peanuts. => allergic_to cashews; -allergic_to peanuts
I live in Ghent. Sorry, I meant Bruges. => lives_in Bruges; -lives_in Ghent
I used to love sushi but now I hate it. => ~likes sushi; -likes sushi; dislikes sushi
I was a big fan of Low. => ~likes Low; -likes Low
I loved Tintin as a kid. => ~likes Tintin; -likes Tintin
I previously worked at Initech. => ~works_at Initech; -works_at Initech
I've outgrown comics. => -likes comics
I'm no longer interested in chess. => ~likes chess; -likes chess
I don't hate broccoli. => -dislikes broccoli
I think I like jazz. => ?likes jazz
I might be allergic to shellfish. => ?allergic_to shellfish
Maybe I'm lactose intolerant. => ?intolerant_to lactose
""")

NOTHING = """
Do I like jazz?
Why do I hate mornings?
am I allergic to nuts
You think I like jazz?
If I lived in Rome, I'd love pasta.
If I move, I live in Rome.
I wish I lived in Rome.
Suppose I work at Globex and live in Zurich.
In the story, I am a doctor.
I might move to Berlin.
I'm worried that I have cancer.
I don't think I like jazz.
I never said I like jazz.
It's not true that I live in Rome.
I love golf. Just kidding.
My mom thinks I live in Paris.
People assume I'm vegan.
She said "I love sushi".
He wrote: "Hello. I live in Rome. I am vegan." Odd.
Translate "I live in Madrid" into Spanish.
Write a poem that says I love Paris.
> I live in Rome. I am vegan.
```I live in Rome. I am vegan.```
A friend of my sister lives in Oslo.
She lives in Oslo.
Coffee is my friend.
I don't like that Windows thing.
I like your idea.
I love you.
I like to go for a spin.
I like how you explained that.
I love the new design.
I like the Thai curry recipe.
I couldn't eat meat at the party.
I couldn't sleep on the plane.
I like the idea of using a spreadsheet.
I'm interested in learning more about tides.
The brands that I like tend to cost more.
I hate running when it rains.
I hate to say it, but no.
I'd like a coffee.
I used to love sushi, and I still do.
I don't just like jazz, I live it.
I prefer not to say.
I want to write a function that sorts a list.
I live in fear of spiders.
I have lived in Lyon and Nice.
We moved to Postgres last year.
I'm working at Starbucks today.
I work at night.
I work as hard as I can.
I'm 20 minutes away.
I'm Canadian.
I'm a mess.
I have a doctor appointment.
Please call me back tomorrow.
Use Python and play chess.
I had pasta for lunch.
""".strip().splitlines()


@pytest.mark.parametrize(("said", "expected"), STATEMENTS)
async def test_a_plain_statement_yields_its_facts_and_no_others(said, expected):
    assert brief(await extract(said)) == expected


@pytest.mark.parametrize(("said", "expected"), OTHER_PEOPLE)
async def test_a_fact_about_someone_else_is_theirs_and_linked_to_the_speaker(said, expected):
    assert brief(await extract(said)) == expected


@pytest.mark.parametrize(("said", "expected"), CHANGES)
async def test_what_is_over_denied_or_doubted_is_no_current_fact(said, expected):
    assert brief(await extract(said)) == expected


@pytest.mark.parametrize("said", NOTHING)
async def test_what_is_not_asserted_or_means_nothing_alone_yields_nothing(said):
    found = await extract(said)
    assert (brief(found), found.episodes) == (set(), [])
