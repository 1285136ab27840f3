"""How skills are forgotten, erased and exported."""

from memory.forget.declarations import ByScope, Elsewhere, Export, Follows, Personal, Tables

TABLES: Tables = {
    "skills": Personal(
        forget=Elsewhere("forgetting.py, with the skills' folders"),
        erase=ByScope(),
        exports=(Export.SKILLS, Export.PROFILE, Export.SYNC),
    ),
    "skill_revisions": Personal(
        forget=Elsewhere("forgetting.py, with the skills' folders"),
        erase=Follows("skills"),
        exports=(Export.SKILLS, Export.PROFILE, Export.SYNC),
    ),
    "skill_files": Personal(
        forget=Elsewhere("forgetting.py, with the skills' folders"),
        erase=Follows("skills"),
        exports=(Export.SKILLS, Export.PROFILE, Export.SYNC),
    ),
    "skill_uses": Personal(
        forget=Elsewhere("forgetting.py, with the skills' folders"), erase=ByScope(), exports=()
    ),
}
