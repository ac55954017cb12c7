from flametwin.api.base import StudyFolder


class Exploring(StudyFolder):
    pass
