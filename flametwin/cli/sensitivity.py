def sensitivity() -> None:
    pass
