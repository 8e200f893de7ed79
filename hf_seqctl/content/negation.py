"""Whether a shorter text keeps a clause and loses its negation."""

from collections import Counter

import regex

from .words import root, sentences, words

_ENGLISH = r"not|no|never|none|nobody|nothing|nowhere|neither|nor|cannot|without|\w+n['’]t"
#: Whole words. Those that are common words of another language here are left out.
_OTHER_LANGUAGES = (
    r"nicht|kein\w*|nie|niemals|niemand\w*|nichts|nirgend\w*|weder|ohne",
    r"pas|ne|n['’](?=\w)|jamais|aucune?|rien|ni|sans|non",
    r"nunca|nadie|nada|ning[uú]n[oa]?|jamás|tampoco|sin|não|nem|ninguém|nenhuma?|sem|nessun[oa]?|niente|senza",
    r"niet|geen|nooit|niets|zonder|inte|ikke|ikkje|ingen|inget|aldrig|aldri|ekki|eivät|älä|älkää|ära",
    r"nu|fără|niciodată|nici|nigdy|bez|žádn\w+|nikdy|není|nejsou|nincs|soha|değil\w*|yok\w*|asla|tidak|bukan|jangan",
    r"не|нет|ни|ні|никогда|нельзя|без|няма|δεν|μην|όχι|χωρίς|không|đừng|chưa|hindi|huwag",
    r"لا|لم|لن|ليس\w*|بدون|ولا|لم|לא|אין|אל|ללא|نیست|نہیں|नहीं|मत|बिना|না|নয়",
)
_INSIDE_WORDS = r"ない|なかった|ません|なく|ずに|禁止|[不没沒无無未勿别別]|않|못|없|아니|마세요|마십시오|ไม่|ห้าม"
_NEGATION = regex.compile(
    rf"(?i)(?<![\w-])(?:(?P<english>{_ENGLISH})|{'|'.join(_OTHER_LANGUAGES)})(?:(?![\w-])|(?<=['’]))|{_INSIDE_WORDS}"
)
#: English words that can carry a negation in a rewording: "did not load" as "failed to load".
_NEGATIVE = regex.compile(
    r"(?i)\b(?:fail\w*|refus\w+|den(?:y|ie|ia)\w*|reject\w*|declin\w+|ba[nr](?:s|[nr]ed)?|stop\w*|avoid\w*|lack\w*"
    r"|miss(?:es|ed|ing)|off|out|only|unless|free|un(?!der|til|i)\w{4,}|non\w*|\w{3,}less|dis(?!c|p|t)\w{4,}|too|wrong"
    r"|i(?:nvalid|ncorrect|ncomplete|ncompatible|nactive|neligible|nsufficient|mpossible|llegal)|closed|empty|yet|skip"
    r"|clear(?:s|ed)|acquit\w*|prohibit\w*|forbid\w*|error|block\w*|against|except|exclud\w+|extra|zero|ends?|ended)\b"
)
_CLAUSE_BREAK = regex.compile(
    r"(?i)[,;:.!?()–—](?!\d)|[。，、；！？،।]|\s(?:-|and|but|because|so|although|though|while|if|unless|until|when|after)\s"
)
#: A negation of one of these says nothing of the words after it: "do not forget to call".
_EMPTY_NEGATION = frozenset("forget hesitate miss wait worry only just matter doubt later more less".split())  # noqa: SIM905
_LIGHT_WORDS = frozenset(
    "a an the to be been being is are was have has had do any longer yet even ever really going able it its this that "  # noqa: SIM905
    "you your i me my we our he his she her they their them of in on at for with by from as currently one s".split()
)


def has_negation(text: str) -> bool:
    return _NEGATION.search(text) is not None


def lost_negation(witness: str, text: str) -> str | None:
    """A negating word of `witness` whose clause `text` keeps without it."""
    spare, everywhere = len(_NEGATION.findall(text)), Counter(map(root, words(witness)))
    for clause in _CLAUSE_BREAK.split(witness):
        if not (found := list(_NEGATION.finditer(clause))):
            continue
        if found[0]["english"]:
            following = clause[found[0].end() :]
            if _affirms(text, following, governed_words(following), everywhere):
                return found[0][0]
        elif _keeps(text, _NEGATION.sub(" ", clause)) and (spare := spare - 1) < 0:
            return found[-1][0]
    return None


def added_negation(witness: str, text: str) -> str | None:
    """A negating word of `text`, if `witness` has nothing negative at all."""
    found = _NEGATION.search(text)
    return found[0] if found and not (has_negation(witness) or _NEGATIVE.search(witness)) else None


def governed_words(following: str) -> list[str]:
    """The words that an English negation or hedge applies to, given the text after it."""
    return [word for word in words(_CLAUSE_BREAK.split(following, 1)[0]) if word not in _LIGHT_WORDS][:2]


def _affirms(text: str, clause: str, governed: list[str], everywhere: Counter[str]) -> bool:
    """Whether `text` has the `governed` words of `clause` with nothing negative beside them."""
    roots = list(map(root, governed[:1] if governed and governed[0] in _EMPTY_NEGATION else governed))
    telling = {word for word in roots if everywhere[word] == 1}
    negated = set(map(root, words(clause)))  # The "stop" of "do not stop" is no negation.
    for sentence in sentences(text) if roots else ():
        written = set(map(root, words(sentence)))
        is_kept = (
            telling & written if telling else len(roots) > 1 and written.issuperset(roots) and not has_negation(text)
        )
        negatives = {root(word.lower()) for word in _NEGATIVE.findall(sentence)} - negated
        if is_kept and not (negatives or has_negation(sentence)):
            return True
    return False


def _keeps(text: str, clause: str) -> bool:
    """In other languages a negation may stand anywhere in its clause."""
    written, said = set(words(text)), set(words(clause))
    return bool(shared := len(written & said)) and 2 * shared >= min(len(written), len(said), 6)
