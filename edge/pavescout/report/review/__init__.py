"""`pavescout review`: a local page for correcting a survey, and the export of corrections as training labels."""
