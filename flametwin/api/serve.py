from flametwin.api.base import StudyFolder


class Serving(StudyFolder):
    pass
