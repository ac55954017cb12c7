def sensors() -> None:
    pass
