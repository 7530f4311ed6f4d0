# The built-in prompts. A language model wrote them for this project, and the people, places and
# figures in them are invented. A default run takes the first of each category.
# Changing a prompt makes baselines that used it unusable.

- category: chat
  prompt: >-
    I have just moved to a flat with a small, shady balcony. What could I grow there, and how
    should I look after it?
- category: chat
  prompt: >-
    Write a friendly note to my neighbours, telling them that I am having a birthday party on
    Saturday and that the music will stop at eleven.
- category: chat
  prompt: Why does bread go stale faster in the fridge than on the counter? Explain it simply.

- category: code
  prompt: >-
    Write a Python function merge_ranges(ranges) that takes a list of (start, end) pairs and
    merges those that overlap. Give only the code.
- category: code
  prompt: >-
    Write a JavaScript class Stopwatch with the methods start, stop, reset and elapsedSeconds.
- category: code
  prompt: >-
    The table loans has the columns member_id, book_id, due_date and returned_date. Write an SQL
    query for the ten members with the most overdue books, and explain it.

- category: edit
  prompt: |-
    Rename the variable t to total in this function. Give only the code.

    def basket_price(items, discount):
        t = 0
        for item in items:
            if item.in_stock:
                t += item.price * item.quantity
        if discount is not None:
            t -= t * discount.rate
        return round(t, 2)
- category: edit
  prompt: |-
    Correct the spelling in this text, and change nothing else.

    The libary will be closed on Monday while the heating is repared. Books that are due on that
    day may be returned on Tuesday without a fine. The reading group will meet in the town hall
    insted, at the usual time. We are sorry for any trouble that this may cause.
- category: edit
  prompt: |-
    Change the port to 9090 in this JSON, and give the whole file.

    {
      "service": "parcel-tracker",
      "host": "localhost",
      "port": 8080,
      "workers": 4,
      "log": {"level": "info", "file": "tracker.log"},
      "retries": {"count": 3, "delay_seconds": 5}
    }

- category: math
  prompt: >-
    A ferry carries 36 cars on each crossing and crosses 7 times a day. Each car pays 12 dollars,
    and fuel costs 950 dollars a day. How much is left each day? Work step by step.
- category: math
  prompt: Solve 5(x - 3) + 8 = 2x + 20 for x. Show each step, then check the answer.
- category: math
  prompt: >-
    A tank holds 480 litres. One pipe fills it at 14 litres a minute while a leak drains 2 litres
    a minute. How long does the tank take to fill from a quarter full? Work step by step.

- category: summary
  prompt: |-
    Summarise this report in three sentences.

    Harwick council voted on Tuesday to reopen the footbridge over the river Lenn, which has been
    shut since a flood two winters ago. The repairs will take eight months and cost 1.2 million
    pounds, half of it from a regional grant. Shopkeepers on the east bank say that trade has
    fallen by a third since the closure. Some councillors wanted a new, wider bridge with a cycle
    lane, but that plan was dropped because it would have cost three times as much.
- category: summary
  prompt: |-
    Summarise these meeting notes as a short list of decisions and tasks.

    Ines said that the new checkout page fails on older phones, and that about one order in twenty
    is lost. Tomas thinks that the payment script is to blame and will test a lighter one by
    Thursday. Everyone agreed to put off the spring campaign by a week until this is mended. Priya
    will tell the printers about the delay and ask whether it changes their price.
- category: summary
  prompt: |-
    Summarise this review in one paragraph, giving the good and the bad.

    I took the Fellside tent on a nine-day walk in October. It goes up in five minutes, even in a
    wind, and not a drop came in during two nights of heavy rain. It is also the lightest tent
    that I have owned. But the porch is too small for a rucksack, the zip snagged every morning,
    and three of the pegs bent on stony ground. At this price I expected better fittings.

- category: translation
  prompt: |-
    Translate into English:

    Le train de nuit est parti avec une heure de retard. Nous avons dîné dans le compartiment, puis
    les enfants se sont endormis. Au matin, nous avons vu la mer pour la première fois. Ma sœur
    nous attendait à la gare avec du café et du pain frais.
- category: translation
  prompt: |-
    Translate into English:

    Unsere Werkstatt bleibt im August für zwei Wochen geschlossen. Wer sein Fahrrad vorher
    reparieren lassen möchte, sollte bald einen Termin vereinbaren. Ab September sind wir auch
    samstags für Sie da.
- category: translation
  prompt: |-
    Translate into Spanish:

    The market opens at seven every morning. My grandfather sells cheese and honey there, and I
    help him during the summer. When it rains, few people come and we go home early.

- category: qa
  prompt: |-
    The lighthouse on Skarra Point was built in 1871, after three ships were lost on the reef in
    one winter. Its lamp burned oil until 1934, when a cable was laid from the mainland. The last
    keeper, Edith Maclure, left in 1988, when the light was automated. Her cottage is now a station
    where volunteers count seabirds.

    Using the passage, explain why the lighthouse was built and how it has changed since.
- category: qa
  prompt: |-
    Members may borrow up to five tools at a time, for one week. A loan can be renewed once, unless
    someone else has reserved the tool. Power tools need a deposit of twenty euros, which is
    returned if they come back clean. A late tool costs one euro a day, and members with a tool
    more than two weeks late cannot borrow again until it is back.

    According to these rules, what should I know before I borrow a drill for ten days?
- category: qa
  prompt: |-
    The marsh vole of the Oren delta feeds on reed shoots in spring and on seeds in autumn. It
    builds its nest above the water, woven between stems, so that floods seldom reach its young.
    Its numbers halved when the marsh was drained for pasture, and have risen again since the
    ditches were blocked and mink were trapped.

    From the text, what harmed the vole, what helped it, and how does it protect its young?
