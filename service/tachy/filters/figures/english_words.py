"""The English words around a number that tell what kind it is."""

from tachy.filters.rewriting import word_set

MONTHS = word_set("""
    january february march april may june july august september october november december
""")
CURRENCIES = {"dollar": "$", "euro": "€", "pound": "£", "yen": "¥"}
AFTER_AMOUNTS = frozenset({"percent", "per", *CURRENCIES, *(f"{name}s" for name in CURRENCIES)})
"""They may become a sign."""
SCALES = word_set("hundred thousand million billion trillion")
CENTS = word_set("cent cents")
PENCE = word_set("penny pence p")
DAY_HALVES = word_set("am pm a.m p.m")
DECADES = {
    "hundreds": "00",
    "tens": "10",
    "twenties": "20",
    "thirties": "30",
    "forties": "40",
    "fifties": "50",
}
DECADES |= {"sixties": "60", "seventies": "70", "eighties": "80", "nineties": "90"}

MEASURES = word_set("""
    percent dollar euro pound yen cent penny hour minute week month year degree meter metre kilometer
    kilometre centimeter centimetre millimeter millimetre mile inch foot yard acre gram kilogram kilo
    milligram ounce ton tonne liter litre milliliter millilitre gallon pint volt watt kilobyte megabyte
    gigabyte terabyte
""")
"""Before these, even "one" is a figure."""
UNITS = MEASURES | word_set("day night second time point page story storey people feet pence inches")
"""With their plurals, what a count stands before."""

LABELS = word_set("""
    number chapter page room gate platform floor level step stage phase part section line table figure item
    option version volume episode season round flight route extension grade type act scene verse press dial
    plus minus
""")
"""After these, a number names something."""
RANKED = word_set("""
    floor grade century anniversary birthday edition avenue street quarter inning amendment percentile
""")
"""Before these, even "first", "second" and "third" are figures."""
POINTERS = word_set("a an the this that no any every each some which another only other last next")
"""After these, "one" is a pronoun."""
BEFORE_TIMES = word_set("at by until till from to before after around about since for between and")
BEFORE_YEARS = word_set("in of year")
RANGE_WORDS = word_set("or to")
FRACTIONS = word_set("""
    half halves quarter quarters thirds fourths fifths sixths sevenths eighths ninths tenths hundredths
    thousandths
""")
AFTER_THE_PRONOUN = word_set(
    "of another who that which can could may might must should would has had sees finds"
)
PAYING = word_set("""
    cost costs pay pays paid price charge charges charged fee fare fine rent bill owe owes spend spent earn
    earns worth refund refunded balance salary
""")
"""Soon after these, pounds are money."""
