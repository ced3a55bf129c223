"""TCF strings from the IAB Tech Lab's own encoder, by the purposes that they consent to."""

TCF = {
    purposes: f"CQwTMoAQwTMoAACABAENBkFgA{letters}AAAAAAAAAAAAAAAAA.IAAA.YAAAAAAAAAAA"
    for purposes, letters in {
        (1, 3, 4): "LA",
        tuple(range(1, 11)): "P_",
        (1, 3): "KA",
        (1, 4): "JA",
        (3, 4): "DA",
        (2, 5, 6, 7): "E4",
    }.items()
}
GIVEN = [{"consent": True}, {"consent": True, "gpc": False}]
GIVEN += [{"consent": text} for purposes, text in TCF.items() if {1, 3, 4} <= {*purposes}]
REFUSED = [{"consent": False}, {"gpc": True}, {"consent": True, "gpc": True}]
REFUSED += [{"consent": text} for purposes, text in TCF.items() if not {1, 3, 4} <= {*purposes}]
REFUSED += [{"consent": odd} for odd in ("maybe", TCF[1, 3, 4][:30], {"ads": True}, [], 7)]
SILENT = [{}, {"consent": None}, {"gpc": False}]
