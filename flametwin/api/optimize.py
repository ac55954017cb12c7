from flametwin.api.base import StudyFolder


class Optimizing(StudyFolder):
    pass
