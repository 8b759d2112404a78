"""The types that survey.sqlite stores."""
