"""Gates for the rules about listed and kept batches.

Nearly every training loop appends to something, so plain words would have all of them parsed.
"""

import re

_LOADER = r"(?:loader|Loader|LOADER|dl\b|dl_(?<=\bdl_)|_queue|_iter\b|batches\b)"
_OVER_ANY_LOADER = rf"in(?<=\sin)\s.{{0,300}}{_LOADER}"
_LOOPS_OVER_ONE = f"for ?{_OVER_ANY_LOADER} ~{_OVER_ANY_LOADER}"
_UP_TO_A_NAME = r"[\w\s.(\[\"']{0,200}?"
_LISTS = r"(?:list(?<=\blist)\(|tuple(?<=\btuple)\(|\[\*)"
_OVER_A_LOADER = rf"for(?<=\sfor)\s[\w\s,()]+\sin\s[\w.(\[\"']*?{_LOADER}"
_NO_HEADER = r"(?![^\n]*(?::|[,(]\s*\n))"
_COUNTED_OR_FIRST = r"list\((?:(?<=len\(list\()[\w.]+\)\)|[\w.]+\)\[0\])"
_TOP_LEVEL_LOOP = r"\n(?:for|with)\s"

LISTS_A_LOADER = (
    *(
        f"*{word} ?{re.escape(word)}{_UP_TO_A_NAME}(?:#|{_LOADER})"
        f" ~{_LISTS}{_UP_TO_A_NAME}{_LOADER}"
        for word in ("list(", "tuple(", "[*")
    ),
    rf"*Loader ~{_LISTS}",
    f"{_LOOPS_OVER_ONE} ~{_OVER_A_LOADER}{_NO_HEADER}",
    r"*Loader ~[\[({][^\n]{0,200}\sfor\s",
)

PICKS_FROM_ANY_LIST = (
    f"*list( ?{_COUNTED_OR_FIRST} ~{_COUNTED_OR_FIRST}",
    r"*sum(1 ~sum\(1\sfor\s\w+\sin\s[\w.]+\)",
    r"*sum([1 ~sum\(\[1\sfor\s\w+\sin\s[\w.]+\]\)",
    rf"*list( ?{_TOP_LEVEL_LOOP} ~^for\s[^\n]*\slist\(",
)

# A loop's variable, or one that is assigned from it, and then that name on a line that stores it.
_VARIABLE = r"for(?<=\bfor)\s[\w\s,()]*?\b(\w+)\b[\w\s,()]*?\sin\s"
_MANY_LOOPS = rf"\A(?>(?s:.*?){_OVER_ANY_LOADER}){{5}}"
_ALIAS = r"(?:(?s:.*?)\n(?=[^=\n]*+=[^\n(]*\b\1\b)[^=\n]{0,80}?\b(\w+)\b[^=\n]{0,80}+=)?"
_STORE = r"(?:\.(?:append\w*|extend|add|put\w*)\(|\+=\s*\[|\]\s*=\s)"
_BARE = r"(?:[\s(\[{]*|[^\n]*?[,:]\s*|\w+\.asarray\()(?:\1|\2)\b"
_NO_COPY = r"(?!\.(?:item|tolist|clone|size|shape|to|cuda)\b)"
_STORES_IT = rf"{_ALIAS}(?s:.*?){_STORE}{_BARE}{_NO_COPY}"

STORES_A_BATCH = (
    # The pattern after this one is slow on a block that has many such loops.
    f"{_LOOPS_OVER_ONE} ~{_STORE} ~{_MANY_LOOPS}",
    rf"{_LOOPS_OVER_ONE} ~{_STORE} ~{_VARIABLE}[^\n]*?{_LOADER}{_STORES_IT}",
    rf"for *Loader ~{_STORE}",
    rf"for ?{_TOP_LEVEL_LOOP} ~^(?:with\s[^\n]*\s*)?{_VARIABLE}(?!range){_STORES_IT}",
)
