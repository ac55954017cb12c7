def serve() -> None:
    pass


def models() -> None:
    pass
