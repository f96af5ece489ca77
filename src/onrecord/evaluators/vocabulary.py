"""Word lists. They are fullest for English; in a language that is missing, every word counts as content."""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


FUNCTION_WORDS = _words("""
    a an the this that these those there here it its itself he him his himself she her hers herself they them
    their theirs themselves you your yours we us our ours ones i me my s t d m ll re ve
    am is are was were be been being do does did done doing have has had having get gets got
    can could may might must shall should will would
    of in on at to for from by with as into onto about upon via per within during through up out
    and or but so if then than because since while whereas although though however thus therefore hence
    also too very just really quite actually indeed well even still yet such some any each both either other
    what which who whom whose when where why how whether many much
    yes yeah yep ok okay oh sure additionally furthermore moreover overall finally
    der das den dem des ein eine einen einem einer und oder ist sind wird werden von vom zu zum zur im mit für
    auf bei es sie wie wer wo welche welcher
    le la les un une du de et ou est sont au aux en dans par pour sur que qui quel quelle il elle ce l qu
    el los las una y o del al con por para se su sus lo qué cuál cómo está están
    os um uma do da dos das em na é são di che della è sono het een van zijn
    и в во на с со к по из у о что это как
""")

# What an answer says of its sources, or of itself, is no claim about the world.
FRAMING_WORDS = _words("""
    according based provided given passage passages context text article document documents source sources
    information mentioned mentions says stated states answer question asked summary following note
    mention discusses describes highlights explains notes noted suggests indicates concludes emphasizes
    including various provides json structured solely strictly
""")

# A sentence with one of these and nothing new only points the way: "The two differ in several ways."
SIGNPOSTS = _words("""
    way method step option tip reason factor point thing aspect difference differ similarity detail overview
    instruction guideline approach example type kind benefit
""")

# A negator passes over these to what they govern: "does not offer parking".
LIGHT_VERBS = _words(
    "offer offers provide accept accepts take takes include includes feature make use give seem appear"
)

# Any retelling brings in words like these, so their absence from the context is weak evidence of invention.
GENERAL_WORDS = (
    SIGNPOSTS
    | LIGHT_VERBS
    | _words("""
    add apply become begin bring call cause come consider consist contain continue create describe ensure
    expect experience find follow go happen help hold involve keep know known lead led leave let locate look made
    mean need occur operate place put reach receive recommend refer relate remain report result said say
    serve set show situate specialize start suggest taken tell tend try turn want went work
    advise aim announce appreciate argue cite claim complain enjoy express felt praise reveal urge
    amount area aspect case condition customer establishment business event fact form idea incident individual issue
    item level number order part people person process range reviewer service situation time total variety
    additional certain common different effective essential few general good important key likely main
    major more most multiple new overall particular potential primary same several significant
    similar simple specific suitable typical usual worth
    above across again against all along already among another around approximately back below between
    acknowledge address align comment compare concern confirm contribute criticize criticism discuss emphasize feel
    focus found highlight identify impact indicate list mention note perceive present prompt reflect regard remark
    repeat respond specify state view vary categorize commend compliment deem
    cost price attention effort element feedback instance occasion opinion outcome perspective reaction sentiment
    status others
    available broad explicit frequent mixed notable ongoing positive negative previous recent separate third
    alike alongside amid beyond despite eventually initially rather subsequently throughout ultimately unlike
    currently down due easily especially etc every further however instead just lastly later like
    meanwhile near nearly next now off often once only over roughly sometimes together toward under until
""")
)

# Beside real claims, a sentence of nothing but these is small talk: "That's right!"
SMALL_TALK = _words("""
    right true correct exactly definitely absolutely certainly agree know think believe guess see sounds
    good great nice cool awesome amazing interesting fun wow pretty glad happy help welcome luck enjoy
""")

# A negator reaches the next content word; these, which end their phrase, reach the one before.
NEGATORS = _words("""
    not no never cannot neither nor none nothing nobody without except excluding lack lacks lacked
    nicht kein keine keinen keinem keiner nie niemals ohne pas jamais aucun aucune sans nunca ningún ninguna
    não nem sem non senza niet geen nooit inte ikke не нет ни без لا لم لن ليس غير לא אין không tidak bukan
    不 没 沒 未 无 無 非
""")
TRAILING_NEGATORS = _words("ない ません なかった 않 없 못 아니 아닙 नहीं değil")
# Each of these reads as the negation of the word that it is listed under.
OPPOSITES = {
    word: positive
    for positive, words in {
        "covered": "exclude excludes excluded uninsured",
        "approved": "deny denies denied reject rejects rejected",
        "allowed": "prohibit prohibits prohibited forbid forbids forbidden banned disallowed",
        "eligible": "ineligible",
        "valid": "invalid",
        "legal": "illegal unlawful",
        "available": "unavailable",
        "possible": "impossible",
        "able": "unable",
        "safe": "unsafe",
        "required": "optional",
        "true": "false untrue",
    }.items()
    for word in words.split()
}

CONTRASTS = _words("but whereas while although though however unless aber sondern mais pero sino но 但")

YES = _words("yes yeah yep ja oui sí si sim да 是 是的 对 可以 はい 네 예 نعم हाँ")
NO = _words("no nope nein non não nee нет 不 否 不是 不可以 いいえ 아니요 لا नहीं")

AUXILIARIES = _words("am is are was were do does did have has had can could may might must shall should will would")
VERB = rf"(?:{'|'.join(sorted(AUXILIARIES))}|cannot)(?:n't)?\b"
AND_A_CLAUSE = rf" and (?=(?:\w+ ){{0,4}}{VERB})"
QUESTION_WORDS = _words("what which who whom whose when where why how")
ALTERNATIVES = _words("or oder ou o или 还 或")
ASKS_FOR_A_NUMBER = re.compile(r"\b(?:how (?:many|much|old)|(?:what|which) (?:year|percentage))\b", re.IGNORECASE)

NUMBER_WORDS = {
    word: str(number)
    for words, numbers in [
        ("zero one two three four five six seven eight nine ten eleven twelve", range(13)),
        ("thirteen fourteen fifteen sixteen seventeen eighteen nineteen", range(13, 20)),
        ("twenty thirty forty fifty sixty seventy eighty ninety", range(20, 100, 10)),
    ]
    for word, number in zip(words.split(), numbers, strict=True)
}
UNITS = _words("""
    second minute hour day week month year percent dollar euro pound
    mile km kilometre metre foot feet inch cm mm kg kilogram gram mg ml litre
""")
CURRENCIES = {"$": "dollar", "€": "euro", "£": "pound"}
# These make the number after them a bound from below (1), from above (-1), or a round figure (0).
HEDGES = {
    word: side
    for side, words in {
        1: "over, more than, upwards of",
        -1: "under, less than, fewer than, nearly, almost",
        0: "about, around, roughly, approximately, some, estimated",
    }.items()
    for word in words.split(", ")
}
SCALES = {"hundred": 2, "thousand": 3, "k": 3, "million": 6, "billion": 9, "bn": 9, "trillion": 12}
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
SPELLINGS = {
    **{month[:3]: month for month in MONTHS if month != "march"},
    **{f"{unit}er{s}": f"{unit}re" for unit in ("met", "lit", "cent", "theat") for s in ("", "s")},
    "sept": "september",
    **{day[:length]: day for day in ("monday", "tuesday", "thursday", "friday") for length in (3, 4, 5)},
    "ambiance": "ambience",
}
SHORT_FORMS = {
    "street": "st",
    "avenue": "ave",
    "road": "rd",
    "drive": "dr",
    "boulevard": "blvd",
    "suite": "ste",
    "highway": "hwy",
    "lane": "ln",
    "place": "pl",
    "saint": "st",
    "doctor": "dr",
    "professor": "prof",
    "north": "n",
    "east": "e",
    "west": "w",
    "mount": "mt",
}
# The two sides of a dealing. Those that differ by their ending alone, as payer and payee do, need no entry.
COUNTERPARTS = [
    *(("landlord", "tenant"), ("buyer", "seller"), ("lender", "borrower"), ("creditor", "debtor")),
    *(("plaintiff", "defendant"), ("sender", "recipient"), ("importer", "exporter"), ("insurer", "insured")),
    *(("arbeitgeber", "arbeitnehmer"), ("mieter", "vermieter"), ("käufer", "verkäufer")),
    *(("empleado", "empleador"), ("работник", "работодатель")),
]

_SOURCE = r"(?:context|passages?|text|documents?|articles?|sources?|information|excerpts?|data)"
DECLINING = re.compile(
    rf"""
    (?<![a-z])(?:
      \bwe\ (?:do\ not|don'?t|can\ ?not|can'?t)\ (?:know|answer|say|tell|determine)
    | \bi(?:'m|\ am)?\ (?:really\ |simply\ )?
      (?:do\ not|don'?t|can\ ?not|can'?t|could\ not|couldn't|won't|will\ not
          |(?:was\ )?unable\ to|not\ able\ to)
      \ (?:\w+ly\ )?(?:know|answer|say|tell|find|determine|help|assist|provide|confirm|see|be\ sure|give
          |comment|respond|share|discuss|comply|do\ that
          |have\ (?:\w+\ ){{0,3}}(?:information|details|context|data|access|answer))
    | \bi(?:'m|\ am)\ (?:not\ (?:sure|certain)|unsure)
    | \bi\ (?:have\ no\ (?:idea|information)|(?:must\ )?decline)
    | \b(?:unable|impossible|not\ possible)\ to\ (?:answer|determine|say|tell)
    | \bcan(?:not|'t)\ be\ (?:answered|determined)\W*(?:$|from|based|with)
    | (?:^\W*|\bthere(?:'s|\ is|\ was)\ ?|\b{_SOURCE}\ \w+\ )
      (?:n[o']t\ enough|insufficient|no)\ (?:\w+\ )?(?:information|context|mention)\b
    | \b{_SOURCE}\ (?:\w+\ )?(?:does|do|did)(?:\ not|n't)\ (?:\w+ly\ )?
      (?:say|mention|specify|state|contain|provide|include|give|address|answer|discuss|indicate
          |compare|describe|explain|detail|elaborate|clarify)
    | \b{_SOURCE}\ (?:\w+\ )?(?:contains?|makes?|gives?|provides?|ha(?:s|ve))\ no\ (?:\w+\ )?
      (?:reference|mention|detail|indication)
    | \bnot\ (?:specified|mentioned|stated)\W*$
    | ^\W*(?:it|they)\ (?:does|do)(?:\ not|n't)\ (?:mention|specify)\b
    | \b(?:none|neither)\ of\ the\ (?:\w+\ )?{_SOURCE}\ (?:\w+ly\ )?
      (?:say|mention|specif|state|contain|provide|give|address|answer|discuss)
    | \bno\ (?:further|other|additional|specific)\ \w+\ (?:is|are)\ (?:mentioned|specified|stated|given)\b
    | \bnot\ (?:\w+\ ){{0,2}}in\ the\ (?:\w+\ )?{_SOURCE}\b
    | \b(?:information|answer)\ is(?:\ not|n't)\ (?:available|provided|given|known)
    | ^\W*(?:unknown|unanswerable|n/a|no\ (?:answer|idea|comment)|not\ sure|(?:don't|do\ not)\ know
          |can(?:not|'t)\ (?:say|answer|tell)|not\ (?:stated|mentioned|specified))\W*$
    | \bich\ wei(?:ß|ss)\ (?:es\ |das\ )?nicht | \bwei(?:ß|ss)\ ich\ nicht
    | \bje\ ne\ (?:sais|peux)\ pas | \bno\ (?:lo\ )?sé
    | \bno\ puedo\ responder | \bnão\ sei | \bnon\ lo\ so | \bik\ weet\ het\ niet | \bне\ знаю )
    | 不知道 | 无法回答 | 無法回答 | 无法确定 | [わ分]かりません | 答えできません
    | 모르겠 | 모릅니다 | لا\ أعرف
    """,
    re.VERBOSE | re.IGNORECASE,
)
# What the passages are about, or which of them were of use. It goes on to state nothing that they could bear out.
REMARK = re.compile(
    rf"""\W*(?:(?:however|note|also|instead)[,:]\ )?(?:(?:the|these|this|both|all)\ )?(?:\w+\ ){{0,2}}
      (?:passages?|excerpts?|context)(?:\ \d(?:(?:,|\ and|\ &)\ \d)*)?:?\ (?:(?:\w+ly|also|just)\ )?
      (?:(?:repeats?|reiterates?|focus(?:es)?\ on|(?:is|are)\ (?:\w+ly\ )?about|talks?\ about)\b(?!.*\bthat\b)
        |(?:is\ |are\ |was\ |were\ |\()(?:not\ (?:\w+ly\ )?(?:relevant|related|used|helpful)
            |irrelevant|unrelated|unavailable|empty|incomplete|cut\ off))\D*$
    | \W*(?:\w+[,:]\ )?(?:(?:this|the|these|all)\ )?(?:answer|overview|summary|response|information|steps)(?:\ above)?
      \ (?:is|was|are|were)\ (?:\w+ly\ )?(?:based|derived|drawn|taken|compiled)\ (?:\w+ly\ )?(?:on|from)
      \ (?:\w+\ ){{0,7}}(?:{_SOURCE}|json)(?:\ (?:\w+|&)){{0,3}}\W*$""",
    re.VERBOSE | re.IGNORECASE,
)
COURTESY = re.compile(
    r"""\W*(?:(?:sure|certainly|of\ course),\ )?(?:
      (?:sure|certainly|of\ course|okay|ok|hello|hi|(?:i'm\ |i\ am\ )?(?:sorry|afraid)|i\ apologi[sz]e
         |unfortunately|thanks|thank\ you|(?:good|great)\ question|as\ an\ ai(?:\ \w+){0,2}
         |(?:es\ )?tut\ mir\ leid|désolée?|lo\ siento|抱歉|对不起)\W*$
    | (?:(?:i\ )?hope\ th(?:is|at)|(?:please\ )?let\ me\ know|(?:please\ )?feel\ free\ to\ (?:ask|reach|let)
         |enjoy(?=(?:\ \w+){0,2}\W*$)|good\ luck|(?:have\ a\ \w+\ day|happy\ \w+ing)(?=\W*$)
         |(?:please\ )?(?:don't|do\ not)\ hesitate\ to\ (?:ask|reach|let|contact)
         |i(?:'d|\ would|'m|\ am)\ (?:be\ )?(?:happy|glad)\ to\ (?:help|assist)
         |thanks?\ (?:you\ )?for|would\ you\ like|is\ there\ anything
         |(?:could|can)\ you\ (?:please|clarify|provide)|please\ (?:provide|clarify|rephrase))
      \b[^\d,;:]{0,80}
      (?:,\ (?:and\ )?(?:please\ )?(?:let\ me\ know|feel\ free|happy\ \w+ing|good\ luck)[^\d,;:]{0,80})?$
    | if\ you\ (?:have|need)\ (?:\w+\ ){0,2}(?:questions|help|assistance)\b\D{0,60}$
    | (?:sources?|references?|citations?):[\W\d]*$
    | (?:\w+,\ )?here(?:'s|\ is|\ are)\ .*:\W*$
    )""",
    re.VERBOSE | re.IGNORECASE,
)
# Words before a claim that say where it comes from, or join it to the one before.
LEAD_IN = re.compile(
    rf"""(?:(?:
        (?:yes|no|yeah|well|oh|sure|so|also|however|additionally|furthermore|moreover|overall|therefore|finally
           |in\ (?:addition|summary|conclusion|short|fact)|for\ (?:example|instance)|of\ course|actually
           |(?:you\ ?(?:'re|are)|that\ ?(?:'s|is))\ (?:right|correct|true))\ ?,
      | and | but | also | apparently | not\ sure(?:\ ?,)?\ but | i\ (?:think|believe|know|guess)(?:\ that)?
      | (?:yes|yeah)(?=\ (?:and|but|it|they|he|she)\b)
      | (?:according\ to|based\ on|as\ \w+\ in)\ (?:the\ )?(?:\w+\ )?(?:{_SOURCE}(?:\ \w+){{0,5}})?\ ?,
      | (?:it(?:'s|\ is)\ (?:also\ )?(?:worth\ \w+ing|important\ to\ \w+)|(?:please\ )?note|keep\ in\ mind)\ that
      | on\ the\ other\ hand, | in\ contrast,
      | (?:the|this)\ (?:\w+\ )?{_SOURCE}\ (?:also\ )?(?:says?|states?|mentions?|notes?|reports?|explains?)\ that
      | (?:the\ )?(?:correct\ |final\ )?answer(?:\ is\ ?:?|:)
    )\ )*""",
    re.VERBOSE | re.IGNORECASE,
)
# After declining, this is part of the refusal. Elsewhere it is advice, and needs support.
REFERRAL = re.compile(
    r"\W*(?:(?:if you|for more|for further) [^,]{1,50}, )?"
    r"(?:please|(?:i|you|it)(?:'d|'s)? (?:\w+ ){1,4}?)? ?(?:contact|consult|check|refer|ask|call)(?:ing)?\b\D*$",
    re.IGNORECASE,
)
