from flametwin.api.base import StudyFolder


class Sensing(StudyFolder):
    pass
