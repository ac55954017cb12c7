from flametwin.api.base import StudyFolder


class Sensitivities(StudyFolder):
    pass
